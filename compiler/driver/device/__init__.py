"""Running a result on this machine's GPU accelerator, and naming the op that goes wrong there."""
