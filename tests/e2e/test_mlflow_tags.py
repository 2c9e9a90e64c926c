"""What the hook's tags mean once a model is renamed or a version is copied."""

import mlflow
import pytest

from graphfold.mlflow_hook.registry import Registry

OPT_IN = {"graphfold.optimize": "true"}
ERROR, RESULT, SOURCE = "graphfold.error", "graphfold.result", "graphfold.source"


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mlflow")
    client = mlflow.MlflowClient(*[f"sqlite:///{folder}/mlflow.db"] * 2)
    client.create_experiment("graphfold", str(folder / "artifacts"))
    return client


@pytest.fixture
def registry(store):
    """Has the opted-in model "a", with one version."""
    for model in store.search_registered_models():
        store.delete_registered_model(model.name)
    store.create_registered_model("a", OPT_IN)
    store.create_model_version("a", "/models/source")
    return Registry(store, "graphfold")


def waiting(registry, name):
    return [each.version for each in registry.waiting_versions(name)]


def tags(store, name, version=1):
    return store.get_model_version(name, version).tags


def add_result(store, name, is_linked=True):
    """Version 2, as the result of version 1."""
    store.create_model_version(name, "/models/result", tags={SOURCE: f"models:/{name}/1"})
    if is_linked:
        store.set_model_version_tag(name, 1, RESULT, f"models:/{name}/2")


def copy(store, uri, name):
    store.copy_model_version(uri, name)
    store.set_registered_model_tag(name, "graphfold.optimize", "true")


def fail(registry, name):
    (source,) = registry.waiting_versions(name)
    registry.fail(source, "too long to fit " * 200)


@pytest.mark.parametrize("is_linked", [True, False])
@pytest.mark.parametrize("is_name_taken_again", [True, False])
def test_a_renamed_model_keeps_its_results(registry, store, is_linked, is_name_taken_again):
    add_result(store, "a", is_linked)
    store.create_model_version("a", "/models/newer")
    store.rename_registered_model("a", "b")
    if is_name_taken_again:
        store.create_registered_model("a")
    assert waiting(registry, "b") == ["3"]
    assert tags(store, "b")[RESULT] == "models:/b/2"


def test_a_deleted_result_does_not_come_back_with_a_rename(registry, store):
    add_result(store, "a")
    store.delete_model_version("a", 2)
    store.rename_registered_model("a", "b")
    assert waiting(registry, "b") == []


def test_a_copy_gets_its_own_result_and_keeps_it(registry, store):
    add_result(store, "a")
    copy(store, "models:/a/1", "b")
    assert waiting(registry, "b") == ["1"]
    add_result(store, "b")
    store.rename_registered_model("b", "c")
    assert waiting(registry, "c") == []


@pytest.mark.parametrize("location", ["models:/a/2", "/models/result"])
def test_a_copied_result_is_not_that_of_a_version_with_the_same_number(registry, store, location):
    add_result(store, "a")
    store.create_registered_model("b", OPT_IN)
    store.create_model_version("b", "/models/unrelated")
    store.create_model_version("b", location, tags=tags(store, "a", 2))
    assert waiting(registry, "b") == ["1"]


@pytest.mark.parametrize("is_origin_deleted", [True, False])
def test_an_error_stays_with_its_version(registry, store, is_origin_deleted):
    fail(registry, "a")
    copy(store, "models:/a/1", "b")
    assert waiting(registry, "a") == []
    if is_origin_deleted:
        store.delete_registered_model("a")
    assert waiting(registry, "b") == ["1"]
    assert ERROR not in tags(store, "b")
    fail(registry, "b")
    store.rename_registered_model("b", "c")
    assert waiting(registry, "c") == []
    store.delete_model_version_tag("c", 1, ERROR)
    assert waiting(registry, "c") == ["1"]


def test_an_error_without_a_stamp_settles_all_but_a_copy_that_inherited_it(registry, store):
    store.set_model_version_tag("a", 1, ERROR, "it is a forest")
    for name in ("inherited", "own"):
        copy(store, "models:/a/1", name)
    store.set_model_version_tag("own", 1, ERROR, "it took too long")
    assert [waiting(registry, name) for name in ("a", "inherited", "own")] == [[], ["1"], []]
    store.rename_registered_model("a", "b")
    assert [waiting(registry, name) for name in ("b", "own")] == [[], []]


def register_as_b(registry, store, tmp_path):
    store.set_registered_model_tag("a", "graphfold.register_as", " b ")
    store.set_model_version_tag("a", 1, "team", "vision")
    (source,) = registry.waiting_versions("a")
    (tmp_path / "MLmodel").touch()
    return registry.register(source, tmp_path, {})


def test_a_result_may_go_under_another_name_and_carries_the_tags(registry, store, tmp_path):
    assert register_as_b(registry, store, tmp_path) == "models:/b/1"
    assert [each.version for each in store.search_model_versions("name = 'a'")] == [1]
    assert tags(store, "a")[RESULT] == "models:/b/1"
    assert (tags(store, "b")["team"], tags(store, "b")[SOURCE]) == ("vision", "models:/a/1")
    assert waiting(registry, "a") == []

    # As if the hook had been stopped before it could name the result.
    store.delete_model_version_tag("a", 1, RESULT)
    store.rename_registered_model("a", "renamed")
    assert waiting(registry, "renamed") == []
    assert tags(store, "renamed")[RESULT] == "models:/b/1"
    store.delete_model_version("b", 1)
    assert waiting(registry, "renamed") == []


def test_a_model_does_not_take_the_result_of_a_renamed_one_for_its_own(registry, store, tmp_path):
    store.create_registered_model("b", {"graphfold.optimize": "true"})
    store.create_model_version("b", "/models/own")
    register_as_b(registry, store, tmp_path)
    store.rename_registered_model("a", "renamed")
    assert waiting(registry, "b") == ["1"]


def test_a_copy_does_not_take_a_result_under_another_name_for_its_own(registry, store, tmp_path):
    register_as_b(registry, store, tmp_path)
    copy(store, "models:/a/1", "c")
    store.set_registered_model_tag("c", "graphfold.register_as", "b")
    assert waiting(registry, "c") == ["1"]
