import inspect
from importlib import import_module

import pytest

from hcep_core.tasks.jobs import TASKS


@pytest.mark.parametrize("kind", TASKS)
def test_each_kind_of_job_names_a_function_that_it_can_call(kind):
    task = TASKS[kind]
    function = getattr(import_module(f"hcep_core.{task.module}"), task.function)
    assert {task.parameter, "progress"} <= inspect.signature(function).parameters.keys()
