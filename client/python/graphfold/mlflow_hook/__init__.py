"""graphfold-mlflow-hook: registers a verified, optimized version beside each one that asks for it.

The hook's own process talks to MLflow and never imports TensorFlow. Each model is converted in a
child process, which only reads and writes local files and calls the graphfold server.
"""
