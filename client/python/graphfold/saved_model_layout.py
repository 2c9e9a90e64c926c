"""The files that a SavedModel's folder holds."""

import re
from pathlib import Path

GRAPH_FILES = ("saved_model.pb", "saved_model.pbtxt")
ASSET_FOLDERS = ("assets", "assets.extra")
CHECKPOINT_PREFIX = "variables/variables"
CHECKPOINT_SUFFIX = r"\.index|\.data-\d+-of-\d+"
# All that TensorFlow and Keras put at the top of a SavedModel.
TOP_ENTRIES = {
    *GRAPH_FILES,
    *ASSET_FOLDERS,
    *("variables", "fingerprint.pb", "keras_metadata.pb", "debug"),
}
# A pattern for the files that TensorFlow and Keras name themselves. Any other may be the user's.
OWN_FILES = (
    r"saved_model\.pb(txt)?|fingerprint\.pb|keras_metadata\.pb|debug/saved_model_debug_info\.pb"
    rf"|{CHECKPOINT_PREFIX}({CHECKPOINT_SUFFIX})"
)


def graph_file_in(folder: Path) -> Path | None:
    return next((folder / name for name in GRAPH_FILES if (folder / name).exists()), None)


def companion_files(folder: Path) -> list[Path]:
    """What someone put beside saved_model.pb, such as a configuration."""
    # A request would take the last kind for the checkpoint that its caller names.
    others = re.compile(rf"{OWN_FILES}|checkpoint({CHECKPOINT_SUFFIX})")
    files = (each for each in folder.iterdir() if each.is_file())
    return sorted(each for each in files if not others.fullmatch(each.name))
