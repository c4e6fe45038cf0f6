"""Starting background jobs from a page, and showing how they are doing."""

from functools import partial
from typing import Any

import streamlit as st

from hcep_core.tasks.jobs import TASKS, Job, cancel_job, dismiss_job, job_of, jobs_ahead, start_due_jobs, start_job
from hcep_core.tasks.workspaces import author, workspace_names
from hcep_ui.components.markup import markdown
from hcep_ui.components.widgets import action_button, attempt, navigate, progress_bar, skipped_files

_NEXT_STEPS = {
    "build": ("Explain with it", {"page": "Explain"}),
    "add": ("Review them", {"page": "Review", "view": "unconfirmed"}),
}


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    if seconds < 5400:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:.1f} h"


def is_busy(name: str) -> bool:
    job = job_of(name)
    return job is not None and job.is_active


def _start(name: str, kind: str, **arguments: Any) -> None:
    start_job(name, kind, **arguments)
    if kind == "build":
        navigate({"building": name})


def job_button(
    label: str, name: str, kind: str, primary: bool = True, help: str | None = None, **arguments: Any
) -> None:
    """A button that starts a job on a workspace. ``kind`` is a key of ``TASKS``, and ``arguments`` are the task's."""
    busy = is_busy(name)
    style = "primary" if primary else "secondary"
    action_button(label, partial(_start, name, kind, **arguments), type=style, help=help, disabled=busy)
    if busy:
        st.caption("A job is under way. Its progress is at the top of the page.")


def show_job(job: Job) -> None:
    """Its progress, or how it ended. One that ended well and has nothing to say is dismissed."""
    name = job.workspace
    title = _title_of(job)
    if job.is_active:
        st.fragment(_watch, run_every=1)(name, title)
        return
    notes = [*job.result.get("warnings", []), *job.result.get("notes", [])]
    is_silent = job.kind not in _NEXT_STEPS and not notes and "summary" not in job.result
    if job.state == "done" and (is_silent or name not in workspace_names()):
        dismiss_job(name)
        return
    with st.container(border=True):
        _show_ending(job, markdown(title))
        for note in notes:
            st.warning(markdown(note))
        skipped_files(f"{name}-skipped", job.result.get("skipped", []))
        _offer_next_steps(job)


def _title_of(job: Job) -> str:
    doing = TASKS[job.kind].title if job.kind in TASKS else "Working on"
    return f"{doing} '{job.workspace}'" + ("" if is_own(job) else f" for {job.author}")


def is_own(job: Job) -> bool:
    return job.author in ("", author())


def _place_of(job: Job) -> str:
    ahead = jobs_ahead(job)
    place = f"number {1 + sum(other.state == 'queued' for other in ahead)} in the queue."
    running = next((other for other in ahead if other.state == "running"), None)
    return f"{place} Running now: {_title_of(running)}." if running else place


def _show_ending(job: Job, title: str) -> None:
    if job.state == "done":
        st.success(f"{title} is finished. {markdown(job.result.get('summary', ''))}")
    elif job.state == "failed":
        st.error(f"{title} failed. {markdown(job.error)}")
    else:
        by = "" if job.cancelled_by in ("", author()) else f" by {markdown(job.cancelled_by)}"
        st.warning(f"{title} was {job.state}{by}. Nothing saved earlier is lost.")


def _offer_next_steps(job: Job) -> None:
    name = job.workspace
    with st.container(horizontal=True):
        if job.state != "done":
            action_button("Resume", partial(_start, name, job.kind, **job.arguments), key=f"resume-{name}")
        elif job.kind in _NEXT_STEPS:
            label, destination = _NEXT_STEPS[job.kind]
            if st.button(label, key=f"open-{name}", type="primary"):
                dismiss_job(name)
                navigate({"ws": name, **destination})
                st.rerun()
        st.button("Dismiss", key=f"dismiss-{name}", on_click=attempt, args=(dismiss_job, name))


def _watch(name: str, title: str) -> None:
    job = job_of(name)
    if job is None or not job.is_active:
        st.rerun()
    row = st.container(border=True, horizontal=True, vertical_alignment="center")
    if job.state == "queued":
        start_due_jobs()  # under `streamlit run`, nothing else would after a restart
        row.markdown(markdown(f"{title}: {_place_of(job)}"), width="stretch")
    else:
        seconds_left = job.seconds_left or 0
        left = f", about {duration(seconds_left)} left" if seconds_left >= 1 else ""
        progress_bar(row, f"{title}: {job.stage}", job.done, job.total, left)
    place = row if is_own(job) else row.popover("Cancel", key=f"ask-{name}")
    label = "Cancel" if is_own(job) else markdown(f"Yes, cancel {job.author}'s job")
    place.button(label, key=f"cancel-{name}", on_click=attempt, args=(cancel_job, name))
