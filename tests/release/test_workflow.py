import subprocess

import colab


def test_actionlint_accepts_the_workflow_that_fills_the_buttons_branch(root, tool):
    workflow = root / ".github/workflows/book.yml"
    done = subprocess.run([tool("ACTIONLINT", "actionlint"), workflow], capture_output=True)
    assert done.returncode == 0, done.stdout.decode()
    assert f"git push --force origin {colab.BRANCH}" in workflow.read_text()
