import re
import subprocess
import sys
from pathlib import Path


def test_the_manuals_program():
    page = (Path(__file__).parents[3] / "docs/e2b.md").read_text()
    [program] = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    printed = subprocess.run([sys.executable, "-c", program], stdout=subprocess.PIPE, text=True, check=True).stdout
    assert printed.split() == re.findall(r"  # (.*)", program) == ["user", "42"]
