"""The Jupyter kernels of Hutch's python template, and their supervisor.

A client sends the supervisor one request, and gets lines of the form RS KIND SPACE JSON, which the control plane reads.
Snapshots keep old supervisors, so both only grow.

Hutch asks three things of a kernel beyond Jupyter's protocol:
- Its stdout and stderr are pipes of the supervisor's. So those of subprocesses count, and a flood takes no memory.
- After each display it waits for a byte from the supervisor, which keeps displays in their place among the output.
- A request's metadata has the variables that its cell is to see, and says whether its results are to have more forms.
"""
