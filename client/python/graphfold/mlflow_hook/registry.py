"""The hook's whole state, which lives in the tags of MLflow's model registry."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime, timezone
from functools import partial
from pathlib import Path
from posixpath import dirname
from typing import Any

from mlflow import MlflowClient
from mlflow.artifacts import download_artifacts
from mlflow.exceptions import MlflowException

# Set by users, on a registered model or on a version, which wins.
OPTIMIZE_TAG = "graphfold.optimize"
PIPELINE_TAG = "graphfold.pipeline"
REGISTER_AS_TAG = "graphfold.register_as"
DATA_TAG = "graphfold.data"
# As the value of that tag, it stands for the example that was logged with the model.
INPUT_EXAMPLE = "input_example"
# On a result. They are created with the version, so no crash can part them from it.
SOURCE_TAG = "graphfold.source"
SOURCE_CREATED_TAG = "graphfold.source_created"
# On a source. Either of the first two settles it.
RESULT_TAG = "graphfold.result"
ERROR_TAG = "graphfold.error"
POSTPONED_TAG = "graphfold.postponed"

_OWN_TAGS_START = "graphfold."
_LENT_TAGS = (OPTIMIZE_TAG, PIPELINE_TAG, REGISTER_AS_TAG, DATA_TAG)
_LONGEST_REASON = 2000
_VERSION_URI = re.compile(r"models:/(?P<name>.+)/(?P<version>\d+)")
# An error ends with the time at which its version was created. A rename keeps that time and a copy
# gets a new one, while both keep the tags.
_STAMP_START = " [for the version created at "


@dataclass(frozen=True)
class Source:
    """A version that asks to be optimized."""

    name: str
    version: str
    # Its own tags, and those that its registered model lends it.
    tags: Mapping[str, str]

    @property
    def uri(self) -> str:
        return _uri(self.name, self.version)

    @property
    def pipeline(self) -> str:
        return self.tags.get(PIPELINE_TAG, "").strip() or "inference"

    @property
    def data(self) -> str:
        return self.tags.get(DATA_TAG, "").strip()

    @property
    def result_name(self) -> str:
        """The registered model that gets the result."""
        return self.tags.get(REGISTER_AS_TAG, "").strip() or self.name

    @property
    def choice(self) -> str:
        return self.tags.get(OPTIMIZE_TAG, "false").strip().lower()


class Registry:
    """`experiment` holds one run for each result's files."""

    def __init__(self, client: MlflowClient, experiment: str, page_size: int = 500) -> None:
        self._client = client
        self._experiment = experiment
        self._page_size = page_size

    def tagged_models(self) -> list[str]:
        """The names of the models that have the opt-in tag, or a version that has it."""
        tagged = f"tags.`{OPTIMIZE_TAG}` LIKE '%'"
        searches = (self._client.search_registered_models, self._client.search_model_versions)
        return sorted({each.name for search in searches for each in self._all(search, tagged)})

    def waiting_versions(self, name: str) -> list[Source]:
        """The versions of the model `name` that are still to be optimized, oldest first."""
        versions = self._versions(name)
        if not versions:
            return []
        model_tags = self._client.get_registered_model(name).tags
        lent = {key: model_tags[key] for key in _LENT_TAGS if key in model_tags}
        waiting = []
        for each in versions:
            source = Source(name, str(each.version), lent | each.tags)
            if source.choice == "false" or self._is_settled(each):
                continue
            if ERROR_TAG in each.tags:
                # It came with a copy, and tells of another version.
                self._client.delete_model_version_tag(name, source.version, ERROR_TAG)
            result = self._result_of(each, versions) or self._result_elsewhere(source, each)
            if result:
                # A model was renamed, or the hook was stopped before it could name the result.
                if each.tags.get(RESULT_TAG) != result:
                    self._settle(source, RESULT_TAG, result)
            elif not self._had_result(source, each):
                waiting.append(source)
        return waiting

    def download(self, source: Source, folder: Path) -> Path:
        location = self._client.get_model_version_download_uri(source.name, source.version)
        return Path(download_artifacts(location, dst_path=str(folder)))

    def download_from_run(self, source: Source, path: str, folder: Path) -> Path | None:
        """A file among the artifacts of the run that logged `source`; None if there is none."""
        run_id = self._client.get_model_version(source.name, source.version).run_id
        listed = self._client.list_artifacts(run_id, dirname(path) or None) if run_id else []
        if not any(each.path == path and not each.is_dir for each in listed):
            return None
        folder.mkdir()
        return Path(self._client.download_artifacts(run_id, path, str(folder)))

    def register(self, source: Source, model: Path, figures: Mapping[str, str]) -> str | None:
        """Returns the URI of the new version, or None if `source` no longer waits for one."""
        run = self._client.create_run(self._experiment_id(), tags={SOURCE_TAG: source.uri}).info
        self._client.log_artifacts(run.run_id, str(model), "model")
        self._client.set_terminated(run.run_id)
        if all(each.version != source.version for each in self.waiting_versions(source.name)):
            return None
        if _if_present(self._client.get_registered_model, source.result_name) is None:
            self._client.create_registered_model(source.result_name)
        version = self._client.get_model_version(source.name, source.version)
        carried = {k: v for k, v in version.tags.items() if not k.startswith(_OWN_TAGS_START)}
        origin = {SOURCE_TAG: source.uri, SOURCE_CREATED_TAG: _creation_time(version)}
        result = self._client.create_model_version(
            source.result_name,
            f"{run.artifact_uri}/model",
            run_id=run.run_id,
            tags={**carried, **origin, PIPELINE_TAG: source.pipeline, **figures},
            description=f"Version {source.version}, optimized and verified by graphfold.",
        )
        uri = _uri(result.name, result.version)
        self._settle(source, RESULT_TAG, uri)
        return uri

    def fail(self, source: Source, reason: str) -> None:
        stamp = _stamp(self._client.get_model_version(source.name, source.version))
        self._settle(source, ERROR_TAG, reason[: _LONGEST_REASON - len(stamp)] + stamp)

    def postpone(self, source: Source, reason: str) -> None:
        self._tag(source, POSTPONED_TAG, reason)

    def _is_settled(self, version: Any) -> bool:
        has_result = version.tags.get(RESULT_TAG, "").startswith(_uri(version.name, ""))
        return has_result or SOURCE_TAG in version.tags or self._has_own_error(version)

    def _has_own_error(self, version: Any) -> bool:
        error = version.tags.get(ERROR_TAG)
        if error is None:
            return False
        if _STAMP_START in error:
            return error.endswith(_stamp(version))
        # Users and release 0.1.0 write no stamp. A copy's error is then inherited if its origin
        # has the same one.
        origin = _origin(version)
        original = origin and _if_present(self._client.get_model_version, *origin.groups())
        return not original or original.tags.get(ERROR_TAG) != error

    def _result_of(self, source: Any, versions: list[Any]) -> str | None:
        created = _creation_time(source)
        for each in versions:
            has_number = each.tags.get(SOURCE_TAG, "").endswith(f"/{source.version}")
            # Release 0.1.0 wrote no time, and put no result under another model's name.
            has_time = each.tags.get(SOURCE_CREATED_TAG, created) == created
            if has_number and has_time and self._names_own_model(each, SOURCE_TAG):
                return _uri(each.name, each.version)
        return None

    def _result_elsewhere(self, source: Source, version: Any) -> str | None:
        """Its number and its time of creation tell a source from its copies, under any name."""
        if source.result_name == source.name:
            return None
        for each in self._versions(source.result_name):
            has_number = each.tags.get(SOURCE_TAG, "").endswith(f"/{source.version}")
            if has_number and each.tags.get(SOURCE_CREATED_TAG) == _creation_time(version):
                return _uri(each.name, each.version)
        return None

    def _had_result(self, source: Source, version: Any) -> bool:
        """A result that was deleted does not come back."""
        is_linked = version.tags.get(RESULT_TAG, "").startswith(_uri(source.result_name, ""))
        return (is_linked and not _origin(version)) or self._names_own_model(version, RESULT_TAG)

    def _names_own_model(self, version: Any, key: str) -> bool:
        """Whether the tag names a version of the same model, by its present or a former name."""
        named = _VERSION_URI.fullmatch(version.tags.get(key, ""))
        if named is None:
            return False
        if named["name"] == version.name:
            return True
        if _origin(version):
            return False
        # Tags may also be copied by hand. A former name is free, or was taken again later.
        other = _if_present(self._client.get_registered_model, named["name"])
        return other is None or other.creation_timestamp > version.creation_timestamp

    def _settle(self, source: Source, key: str, value: str) -> None:
        if POSTPONED_TAG in self._client.get_model_version(source.name, source.version).tags:
            self._client.delete_model_version_tag(source.name, source.version, POSTPONED_TAG)
        self._tag(source, key, value)

    def _tag(self, source: Source, key: str, value: str) -> None:
        self._client.set_model_version_tag(
            source.name, source.version, key, value[:_LONGEST_REASON]
        )

    def _versions(self, name: str) -> list[Any]:
        # MLflow's filters have no escapes, so all but plain characters become a wildcard.
        pattern = re.sub(r"[^\w .-]", "_", name)
        search = partial(self._client.search_model_versions, order_by=["version_number ASC"])
        return [each for each in self._all(search, f"name LIKE '{pattern}'") if each.name == name]

    def _all(self, search: Callable[..., Any], condition: str) -> Iterator[Any]:
        token = None
        while True:
            page = search(filter_string=condition, max_results=self._page_size, page_token=token)
            yield from page
            if not (token := page.token):
                return

    def _experiment_id(self) -> str:
        found = self._client.get_experiment_by_name(self._experiment)
        if found is None:
            return str(self._client.create_experiment(self._experiment))
        if found.lifecycle_stage != "active":
            raise MlflowException(f"the experiment {self._experiment!r} is deleted; restore it")
        return str(found.experiment_id)


def _uri(name: str, version: str) -> str:
    return f"models:/{name}/{version}"


def _origin(version: Any) -> re.Match[str] | None:
    """The version that this one is a copy of."""
    return _VERSION_URI.fullmatch(version.source or "")


def _creation_time(version: Any) -> str:
    created = datetime.fromtimestamp(version.creation_timestamp / 1000, timezone.utc)
    return created.isoformat(timespec="milliseconds")


def _stamp(version: Any) -> str:
    return f"{_STAMP_START}{_creation_time(version)}]"


def _if_present(get: Callable[..., Any], *keys: str) -> Any:
    try:
        return get(*keys)
    except MlflowException as error:
        if error.error_code != "RESOURCE_DOES_NOT_EXIST":
            raise
        return None
