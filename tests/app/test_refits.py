"""A colleague's edit makes nobody wait for the classifier."""

import threading
import time

import pytest

from hcep_core.runtime.progress import silent
from hcep_core.store import workspace as store
from hcep_core.store.labels import Action
from hcep_core.store.workspace import read_workspace
from hcep_ui.components import refits
from tests.samples import record_for


@pytest.fixture
def behind(planted, monkeypatch):
    """The view from before a colleague's edit, for someone who has stayed on the page."""
    monkeypatch.setattr(refits.st, "session_state", {"has stayed": True})
    before, _ = refits.with_classifier(read_workspace(planted), silent)
    record_for(before, "Dropped", [0], Action.DROP)
    return before


def wait_for(fitted):
    deadline = time.monotonic() + 60
    while not fitted.catch_up():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_those_who_stay_go_on_with_the_last_fit_until_the_next_is_made(behind, monkeypatch):
    may_finish, refit, calls = threading.Event(), refits.refit_if_needed, []

    def held_up(name, progress):
        calls.append(name)
        may_finish.wait(30)
        return refit(name)

    monkeypatch.setattr(refits, "refit_if_needed", held_up)
    for _ in range(3):
        shown, fitted = refits.with_classifier(read_workspace(behind.name), silent)
        assert shown is behind
        assert not fitted.catch_up()
    may_finish.set()
    wait_for(fitted)
    shown, fitted = refits.with_classifier(read_workspace(behind.name), silent)
    assert (shown.labelling.dropped[0], shown.needs_refit, fitted, len(calls)) == (True, False, None, 1)


def test_those_who_arrive_get_the_present_labels(behind):
    refits.st.session_state["has stayed"] = False
    shown, fitted = refits.with_classifier(read_workspace(behind.name), silent)
    assert (shown.labelling.dropped[0], shown.needs_refit, fitted) == (True, False, None)


def test_a_refit_that_fails_in_the_background_reaches_the_page(behind, monkeypatch):
    def fail(name, progress):
        raise MemoryError

    monkeypatch.setattr(refits, "refit_if_needed", fail)
    wait_for(refits._latest(behind))
    with pytest.raises(MemoryError):
        refits.with_classifier(read_workspace(behind.name), silent)


@pytest.mark.parametrize(("by", "waits"), [("Ana", False), ("me", True)])
def test_only_ones_own_new_class_is_waited_for(behind, monkeypatch, by, waits):
    monkeypatch.setenv("HCEP_AUTHOR", by)
    record_for(read_workspace(behind.name), "Hats", [1, 2, 3], Action.LABEL, "Hat")
    monkeypatch.setenv("HCEP_AUTHOR", "me")
    shown, fitted = refits.with_classifier(read_workspace(behind.name), silent)
    assert ("Hat" in shown.tree.classes, fitted is None) == (waits, waits)
    if fitted:
        wait_for(fitted)


def test_an_edit_during_a_refit_does_not_waste_it(behind, monkeypatch):
    fit, calls = store.fit_images, []

    def overtaken(*arguments, **options):
        calls.append(record_for(read_workspace(behind.name), "Dropped", [5 + len(calls)], Action.DROP))
        return fit(*arguments, **options)

    monkeypatch.setattr(store, "fit_images", overtaken)
    refits.st.session_state["has stayed"] = False
    shown, _ = refits.with_classifier(read_workspace(behind.name), silent)
    assert shown.pursuit.width == 24
    assert (len(calls), read_workspace(behind.name).status("refit")) == (1, "stale")
