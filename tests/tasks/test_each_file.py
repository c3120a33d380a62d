"""One task for each file: which files match, and that a shell gets each name as text."""

import subprocess

import pytest

from papabot.core.errors import BadInput
from papabot.tasks.each import MAX_FILES, for_each_file
from papabot.tasks.plan import NewTask


def tasks(paths, pattern="*", title="Fix {}", **keys):
    return for_each_file(NewTask("", title, keys=keys), pattern, paths, str)


def test_each_match_gets_a_task_in_one_group():
    made = tasks(["a.py", "b.txt", "lib/c.py"], "*.py", description="See {}")
    assert [(task.title, task.keys["description"]) for task in made] == [
        ("Fix a.py", "See a.py"),
        ("Fix lib/c.py", "See lib/c.py"),
    ]
    assert len({task.keys["group"] for task in made}) == 1


@pytest.mark.parametrize("command", ['printf %s "$PAPABOT_FILE"', """sh -c 'printf %s "$PAPABOT_FILE"'"""])
@pytest.mark.parametrize("path", ["plain.py", 'it\'s a "$(echo name)" `echo *`', "{}\n*.py"])
def test_any_name_stays_text_in_the_variable(command, path):
    (task,) = tasks([path], title="Fix it", run=command)
    assert subprocess.check_output(["sh", "-c", task.keys["run"]], text=True) == path


@pytest.mark.parametrize(("path", "word"), [("src/é+1.py", "src/é+1.py"), ("-n.py", "./-n.py")])
def test_a_plain_name_is_put_into_the_command(path, word):
    assert tasks([path], run="sh -c 'cat {}'")[0].keys["run"] == f"sh -c 'cat {word}'"


@pytest.mark.parametrize(
    ("paths", "options", "reason"),
    [
        (["a"], {"title": "Fix it"}, "put {} for the file"),
        (["a"], {"pattern": "*.py"}, "no committed file matches"),
        ([str(number) for number in range(MAX_FILES + 1)], {}, "the limit is"),
        (["\udcff"], {}, "is not UTF-8"),
        (["a", "a b"], {"run": "cat {}"}, r'Write "\$PAPABOT_FILE" in place of {}'),
        (["$(id)"], {"run": "ssh host cat '{}'"}, "could be taken for code"),
    ],
)
def test_what_is_refused(paths, options, reason):
    with pytest.raises(BadInput, match=reason):
        tasks(paths, **options)
