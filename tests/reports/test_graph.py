"""`papabot graph` draws the dependencies in each format."""


def test_graph(ws):
    ws.task(task='Say "hi" <b>'), ws.task(after=1), ws.task(after=1), ws.task(after="2+3")
    assert ws("graph").out.splitlines() == [
        'app/001 pending Say "hi" <b>',
        "├─ app/002 pending Task 2",
        "│  └─ app/004 pending Task 4  after app/003",
        "└─ app/003 pending Task 3",
    ]
    mermaid, dot = (ws("graph", "--format", form).out for form in ("mermaid", "dot"))
    assert 't0["app/001 Say #34;hi#34; #60;b#62;"]' in mermaid and mermaid.count("-->") == 4
    assert r"Say \"hi\"" in dot and '"app/003" -> "app/004";' in dot


def test_tasks_in_and_behind_a_cycle_are_drawn_too(ws):
    ws.task(), ws.task(after="1+3"), ws.task(after=2), ws.task(after=3), ws.task(after=1)
    assert ws("graph").out.splitlines() == [
        "app/001 pending Task 1",
        "└─ app/005 pending Task 5",
        "app/002 pending Task 2  after app/001, app/003",
        "app/003 pending Task 3  after app/002",
        "app/004 pending Task 4  after app/003",
    ]
