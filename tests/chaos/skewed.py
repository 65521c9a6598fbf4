"""Runs a module, as `python -m` does, on a clock that is CHAOS_CLOCK_SKEW seconds off."""

import os
import runpy
import sys
import time

if skew := float(os.environ["CHAOS_CLOCK_SKEW"]):
    sys.modules["pytest"] = None  # time_machine would spend most of a process's start on importing it
    import time_machine

    time_machine.travel(time.time() + skew).start()

del sys.argv[0]
runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
