"""Takes a trial through TensorFlow's settings. Only verify imports this."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from graphfold.checks import GRAPPLER_OFF, SETTINGS, Setting, Verification
from graphfold.comparison import Comparison, Criterion
from graphfold.errors import ModelError
from graphfold.model_source import ModelSource
from graphfold.tensorflow_process import CrashError, TensorFlowProcess
from graphfold.trial import Call, FirstModelError, Outcome, Plan, Trial, make_calls

# Runs a job in a setting, and returns its result.
_Executor = Callable[[Setting, Callable[[], Any]], Any]
# By signature, and then by setting.
_Outcomes = dict[str, dict[Setting, Outcome]]

_PROCESSES = {onednn: TensorFlowProcess(onednn) for onednn in (True, False)}


def run_trial(trial: Trial, criterion: Criterion) -> Verification:
    for process in _PROCESSES.values():
        process.start()
    try:
        return _run(trial, criterion, _in_child)
    except FirstModelError:
        # It may need what only this process has: a custom op, a tf.py_function or a GPU.
        return _run(trial, criterion, _in_this_process)


def _in_child(setting: Setting, job: Callable[[], Any]) -> Any:
    return _PROCESSES[setting.onednn].call(job)


def _in_this_process(setting: Setting, job: Callable[[], Any]) -> Any:
    if setting.grappler:
        raise ModelError("it needs the calling process, where Grappler could abort")
    return job()


def _run(trial: Trial, criterion: Criterion, execute: _Executor) -> Verification:
    plan: Plan = execute(GRAPPLER_OFF, trial.plan)
    cases = {key: case for key, case in plan.cases.items() if case is not None}
    before: _Outcomes = {key: {} for key in cases}
    after: _Outcomes = {key: {} for key in cases}
    for setting in SETTINGS:
        run = partial(_outcomes, execute, setting, plan)
        for key, outcome in run(trial.before, {k: c.before for k, c in cases.items()}).items():
            before[key][setting] = outcome
        calls = {k: c.after for k, c in cases.items() if isinstance(before[k][setting], dict)}
        for key, outcome in run(trial.after, calls).items():
            after[key][setting] = outcome

    comparison = Comparison(criterion)
    for key, case in plan.cases.items():
        if case is None:
            comparison.add_missing(key, "the second model lacks this signature")
        else:
            _require_values(before[key])
            comparison.add_case(case, before[key], after[key])
    return comparison.verification()


def _outcomes(
    execute: _Executor, setting: Setting, plan: Plan, model: ModelSource, calls: Mapping[str, Call]
) -> dict[str, Outcome]:
    if not calls:
        return {}
    try:
        job = partial(make_calls, model, setting.grappler, plan.initial_values, calls)
        return execute(setting, job)
    except ModelError as error:
        if len(calls) == 1 or not isinstance(error, CrashError):
            return dict.fromkeys(calls, error)
    # A crash takes the answers of the other calls with it, so each is made again alone.
    return {key: _outcomes(execute, setting, plan, model, {key: calls[key]})[key] for key in calls}


def _require_values(outcomes: Mapping[Setting, Outcome]) -> None:
    if any(isinstance(each, dict) for each in outcomes.values()):
        return
    message = f"the first model does not run: {outcomes[GRAPPLER_OFF]}"
    if any(isinstance(each, CrashError) for each in outcomes.values()):
        raise ModelError(message)
    raise FirstModelError(f"{message}. It may need values or shapes for its inputs")
