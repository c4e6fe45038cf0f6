"""Whether the server still owes a tab a run of its page, by the messages that pass between the two.

The page cannot tell: it says "not running" from the click until a busy server reports that it has begun.
"""

import time
from weakref import WeakKeyDictionary

from streamlit.proto.BackMsg_pb2 import BackMsg
from streamlit.proto.ForwardMsg_pb2 import ForwardMsg

_OF_TAB = WeakKeyDictionary()


class _Reruns:
    """Fragments are left out, as those that watch a job ask for runs all the time."""

    def __init__(self):
        self.state = "answered"

    def listen(self, socket):
        self.state = "answered"  # a reload abandons what was asked before
        socket.on("framesent", lambda frame: self.sent(BackMsg.FromString(frame)))
        socket.on("framereceived", lambda frame: self.received(ForwardMsg.FromString(frame)))

    def sent(self, message):
        if message.HasField("rerun_script") and not message.rerun_script.fragment_id:
            self.state = "asked"

    def received(self, message):
        began = message.HasField("new_session") and not message.metadata.run.fragment_ids
        ended = message.HasField("script_finished") and message.script_finished != ForwardMsg.FINISHED_EARLY_FOR_RERUN
        if self.state == "asked" and began:
            self.state = "begun"
        elif self.state == "begun" and ended:
            self.state = "answered"


def follow(page):
    """It hears only the connections that the tab opens from now on."""
    if page not in _OF_TAB:
        _OF_TAB[page] = _Reruns()
        page.on("websocket", _OF_TAB[page].listen)
    return _OF_TAB[page]


def wait_until_answered(page, seconds=60):
    reruns = follow(page)
    deadline = time.monotonic() + seconds
    while reruns.state != "answered":
        assert time.monotonic() < deadline, f"After {seconds} s, the page's run is only {reruns.state}."
        page.wait_for_timeout(20)
