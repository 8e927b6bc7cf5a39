import re
from pathlib import Path

ROOT = Path(__file__).parent.parent


def test_readme_example_runs_as_written(project):
    (example,) = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    (project.folder / "jobs.py").write_text(example)
    project.start_worker(module="jobs")
    program = project.spawn("jobs.py")
    assert program.wait() == 0
    assert program.output == "Hello, Ada\n"


def test_links_between_the_docs_lead_somewhere():
    pages = [ROOT / "README.md", *ROOT.glob("docs/*.md")]
    links = [
        (page, target)
        for page in pages
        for target in re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    ]
    assert links
    assert [link for link in links if not (link[0].parent / link[1]).exists()] == []
