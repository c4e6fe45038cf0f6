import os
import time

import psutil
import pytest

from hcep_core import HcepError, build_workspace
from hcep_core.jobs import control
from hcep_core.store.access import keep_upload
from hcep_core.store.transfer import delete_workspace
from hcep_core.tasks.jobs import resume_jobs, start_due_jobs, start_job
from tests.samples import save_planted

PROGRAM = "hcep_core.tasks.jobs"


def waiting_for(workspace):
    processes = psutil.process_iter(["ppid", "cmdline"])  # which passes over those that have ended
    return [own for own in processes if own.info["ppid"] == os.getpid() and workspace in (own.info["cmdline"] or ())]


def test_a_spare_process_takes_the_next_job(home, tmp_path):
    control.prepare(PROGRAM, "early", ["json"])
    control.prepare(PROGRAM, "early", ["json"])
    (spare,) = waiting_for("early")
    assert control.job_of("early") is None
    start_job("early", "build", source=str(save_planted(tmp_path / "a.npz")))
    while control.job_of("early").is_active:
        time.sleep(0.1)
    assert (control.job_of("early").pid, control.job_of("early").state) == (spare.pid, "done")


def test_a_spare_ends_when_it_is_replaced_or_unused(home, monkeypatch):
    control.prepare(PROGRAM, "first", [])
    (first,) = waiting_for("first")
    monkeypatch.setattr(control, "_SECONDS_SPARE", 1)
    control.prepare(PROGRAM, "second", [])
    (second,) = waiting_for("second")
    assert psutil.wait_procs([first, second], timeout=30)[1] == []


def test_a_job_can_be_cancelled_and_resumed_though_its_spare_has_died(home, tmp_path):
    source = str(save_planted(tmp_path / "a.npz"))
    start_job("killed", "build", source=source)
    with pytest.raises(HcepError, match="Another job"):
        start_job("killed", "build", source=source)
    control.cancel_job("killed")
    assert control.job_of("killed").state == "cancelled"

    control.prepare(PROGRAM, "killed", [])
    (spare,) = waiting_for("killed")
    spare.kill()
    while spare.is_running():
        time.sleep(0.05)
    start_job("killed", "build", source=source)
    while control.job_of("killed").is_active:
        time.sleep(0.1)
    assert (control.job_of("killed").state, control.job_of("killed").result["n_images"]) == ("done", 320)


def test_a_running_job_outlives_a_step_of_the_clock_but_not_its_process(home):
    control.prepare(PROGRAM, "stepped", [])
    (process,) = waiting_for("stepped")
    an_hour_off = process.create_time() - 3600
    control.Job("stepped", "build", pid=process.pid, started=an_hour_off).save()
    assert control.job_of("stepped").state == "running"
    control.cancel_job("stepped")
    assert control.job_of("stepped").state == "cancelled"
    control.Job("stepped", "build", pid=psutil.Process().pid, started=an_hour_off).save()
    assert control.job_of("stepped").state == "interrupted"


def states():
    return {job.workspace: job.state for job in control.all_jobs()}


def test_long_jobs_run_one_at_a_time_in_order_and_a_short_one_does_not_wait(planted, tmp_path, monkeypatch):
    monkeypatch.setattr(control, "_SECONDS_TO_STOP", 0)
    source = str(save_planted(tmp_path / "a.npz"))
    start_job("zero", "build", source=source)
    control.job_of("zero").process().suspend()
    for name in ("c", "b", "a"):
        start_job(name, "build", source=source)
    start_job(planted, "rearrange", source="induce")
    assert [job.workspace for job in control.jobs_ahead(control.job_of("a"))] == ["zero", "c", "b"]
    control.cancel_job("b")
    while control.job_of(planted).is_active:
        time.sleep(0.1)
    assert states() == {"zero": "running", "c": "queued", "b": "cancelled", "a": "queued", planted: "done"}

    control.job_of("zero").process().kill()
    while control.job_of("a").is_active:
        assert list(states().values()).count("running") <= 1
        time.sleep(0.05)
    assert states() == {"zero": "interrupted", "c": "done", "b": "cancelled", "a": "done", planted: "done"}
    assert control.job_of("c").started < control.job_of("a").started
    resume_jobs()
    assert states()["zero"] == "interrupted"


def test_after_a_restart_the_job_that_was_running_goes_first(home, tmp_path):
    arguments = {"source": str(save_planted(tmp_path / "a.npz"))}
    (home / "jobs").mkdir(parents=True)
    control.Job("was-running", "build", arguments, pid=os.getpid(), queued_at=1).save()
    control.Job("was-queued", "build", arguments, "queued", queued_at=2).save()
    resume_jobs()
    assert states() == {"was-running": "running", "was-queued": "queued"}
    while control.job_of("was-queued").is_active:
        time.sleep(0.1)
    assert set(states().values()) == {"done"}


def test_a_job_that_ends_just_before_the_server_is_run_again_and_keeps_its_upload(home, tmp_path):
    upload = keep_upload("a.npz", save_planted(tmp_path / "a.npz").read_bytes())
    build_workspace(upload, "earlier")
    start_job("stopped", "build", source=str(upload))
    control.job_of("stopped").process().terminate()
    while control.job_of("stopped").is_active:
        time.sleep(0.05)
    start_due_jobs()
    delete_workspace("earlier")
    resume_jobs()
    while control.job_of("stopped").is_active:
        time.sleep(0.1)
    assert states() == {"stopped": "done"}
