import subprocess
import sys
import zipfile

USE = """
import whalebench_nb as wb
from whalebench_nb.benchmark.notebook import TEMPLATE
from whalebench_nb.stored_results import stored_run

print(wb.__file__, TEMPLATE.exists())
print(len(wb.published.site_years()), len(stored_run()[0].scores) > 0)
print(wb.detect(wb.example_calls()["20Plus"].samples).attrs["model"].split()[1])
"""


def test_the_wheel_carries_the_tables_the_folds_the_notebook_and_the_starter(root, tmp_path):
    build = [sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "-w", tmp_path, root]
    subprocess.run(build, check=True)
    [wheel] = tmp_path.glob("*.whl")
    zipfile.ZipFile(wheel).extractall(folder := tmp_path / "unpacked")
    found = subprocess.check_output([sys.executable, "-c", USE], cwd=folder, text=True).split()
    assert found == [str(folder / "whalebench_nb/__init__.py"), "True", "11", "True", "starter"]
