"""Two browsers on one workspace."""

from importlib import import_module

import numpy as np
import psutil
import pytest
from playwright.sync_api import expect
from streamlit.proto.ForwardMsg_pb2 import ForwardMsg
from streamlit.runtime.forward_msg_queue import ForwardMsgQueue

import hcep_core
from hcep_core.jobs import control
from hcep_core.store.access import author
from hcep_core.store.labels import Action
from hcep_core.store.workspace import read_workspace
from tests.browser import press, settle, visit
from tests.samples import record_for


@pytest.fixture
def other(page):
    """A tab whose timers stand still, so that its page always dates from before the first tab's decision."""
    tab = page.context.new_page()
    tab.add_init_script("window.setInterval = () => 0")
    return tab


def label(name, row):
    return read_workspace(name).labelling.texts[row]


def card_of(tab):
    return int(tab.locator(".decision").get_attribute("data-row"))


def test_people_get_different_cards_and_see_each_others_decisions_without_losing_their_ticks(page, noisy):
    second = page.context.new_page()
    for tab in (page, second):
        visit(tab, f"/Review?ws={noisy}")
    first_row, own_row = card_of(page), card_of(second)
    assert first_row != own_row
    expect(second.locator(f"input[value='{first_row}']")).to_have_count(0)
    ticked = second.get_by_role("checkbox").last
    ticked.check()
    second.get_by_placeholder("A class, old or new").last.fill("half typed")
    expect(second.locator("p.lead")).to_contain_text("8 labels")

    page.keyboard.press("a")
    expect(second.locator("p.lead")).to_contain_text("7 labels", timeout=20_000)
    settle(page)
    assert card_of(second) == own_row
    assert card_of(page) not in (first_row, own_row)
    expect(ticked).to_be_checked()
    expect(second.get_by_placeholder("A class, old or new").last).to_have_value("half typed")


def test_a_page_that_needs_the_classifier_catches_up_by_itself(page, noisy):
    visit(page, f"/Explain?ws={noisy}")
    chooser = page.locator("input[type=file]").first.element_handle()
    record_for(read_workspace(noisy), "Dropped", [0], Action.DROP)
    notice = page.get_by_text("The latest edits will show here")
    expect(notice).to_be_visible(timeout=20_000)
    expect(notice).to_have_count(0, timeout=30_000)
    assert not read_workspace(noisy).needs_refit
    assert chooser.evaluate("own => own.isConnected")  # or a file that was being chosen would be lost


def test_a_redraw_keeps_the_answers_that_uploads_and_downloads_wait_for():
    import_module("hcep_ui.components.colleagues")
    queue = ForwardMsgQueue()
    kinds = ["file_urls_response", "backend_operation_response"]
    for kind in [*kinds, "page_profile"]:
        queue.enqueue(ForwardMsg(**{kind: {}}))
    queue.clear(retain_lifecycle_msgs=True)
    assert [message.WhichOneof("type") for message in queue.flush()] == kinds


def test_ones_own_job_comes_first_and_a_colleagues_is_cancelled_only_when_confirmed(page):
    control.prepare("hcep_core.tasks.jobs", "busy", [])
    (spare,) = control._spares.values()
    started = psutil.Process(spare.pid).create_time()
    control.Job("busy", "build", pid=spare.pid, started=started, author="Ana", queued_at=1).save()
    control.Job("hers", "build", state="queued", author="Ana", queued_at=2).save()
    control.Job("mine", "build", state="queued", author=author(), queued_at=3).save()
    visit(page, "/Data")
    notices = page.locator(".st-key-notices")
    expect(notices.locator("p").first).to_contain_text("'mine': number 2 in the queue")
    notices.get_by_role("button", name="Cancel").last.click()
    assert control.job_of("hers").is_active
    page.get_by_role("button", name="Yes, cancel Ana's job").last.click()
    expect(notices).to_contain_text("'hers' for Ana was cancelled")
    for name in ("mine", "hers", "busy"):
        control.cancel_job(name)
        control.dismiss_job(name)


def test_a_stale_decision_is_asked_again_and_undo_is_ones_own(page, other, noisy):
    visit(other, f"/Review?ws={noisy}")
    row = card_of(other)  # keys work once it is drawn
    wrong = label(noisy, row)
    visit(page, f"/Review?ws={noisy}&view=find&like={row}")
    page.locator(f"input[value='{row}']").check()
    page.get_by_placeholder("A class, old or new").fill("A1x")
    page.get_by_role("button", name="Label the ticked").dblclick(delay=120)
    expect(page.get_by_text("Last edit:")).to_be_visible()
    settle(page)
    other.keyboard.press("k")
    expect(other.locator(".conflict")).to_contain_text("as A1x")
    other.keyboard.press("u")
    settle(other)
    assert label(noisy, row) == "A/A1/A1x"
    assert [step["undone"] for step in hcep_core.label_history(noisy)] == [False]

    press(other, "Use mine instead")
    assert label(noisy, row) == wrong
    page.keyboard.press("u")
    settle(page)
    assert [step["undone"] for step in hcep_core.label_history(noisy)] == [True, False]


def test_keeping_different_copies_never_drops_both(page, other, noisy):
    for tab in (page, other):
        visit(tab, f"/Review?ws={noisy}&view=duplicates")
        expect(tab.get_by_role("button", name="Keep all")).to_be_visible()
    page.keyboard.press("1")
    expect(page.locator("p.lead")).to_contain_text("No duplicates are left")
    other.keyboard.press("2")
    expect(other.locator(".conflict")).to_be_visible()
    assert np.flatnonzero(read_workspace(noisy).labelling.dropped).tolist() == [320]
    press(other, "Use mine instead")
    assert np.flatnonzero(read_workspace(noisy).labelling.dropped).tolist() == [100]


def test_confirming_all_spares_a_label_typed_meanwhile(page, noisy):
    record_for(read_workspace(noisy), "Guessed", range(40, 50), Action.GUESS, "A/A1/A1y/odd")
    visit(page, f"/Review?ws={noisy}&view=unconfirmed&by=class")
    record_for(read_workspace(noisy), "Typed", [41], Action.CHECK, "B/B2/B2y")
    press(page, "Confirm all 10")
    press(page, "Apply mine to the other 9")
    assert label(noisy, 41) == "B/B2/B2y"
    assert "machine" not in {record["labelled_by"] for record in hcep_core.label_images(noisy)}
