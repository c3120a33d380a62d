import sys
from pathlib import Path

from blog import create_app, views
from flask import render_template_string

VIEW = """
from flask import Blueprint

bp = Blueprint("probe", __name__)

@bp.get("/probe")
def probe():
    return "found"
"""


def test_a_new_view_module_is_discovered(tmp_path, monkeypatch):
    (tmp_path / "probe.py").write_text(VIEW)
    monkeypatch.setattr(views, "__path__", [*views.__path__, str(tmp_path)])
    app = create_app(instance_path=str(tmp_path / "instance"))
    sys.modules.pop("blog.views.probe", None)
    assert app.test_client().get("/probe").text == "found"


def test_the_layout_has_its_blocks(app):
    page = '{% extends "base.html" %}{% block title %}T1{% endblock %}{% block content %}C1{% endblock %}'
    with app.test_request_context():
        html = render_template_string(page)
    assert "T1" in html
    assert "C1" in html


def test_an_unknown_page_is_a_styled_404(client):
    response = client.get("/no-such-page")
    assert response.status_code == 404
    assert "/static/style.css" in response.text
    with client.get("/static/style.css") as stylesheet:
        assert stylesheet.status_code == 200


def test_each_installation_keeps_a_secret_key_of_its_own(app, tmp_path):
    assert len(app.secret_key) >= 32
    assert create_app(instance_path=app.instance_path).secret_key == app.secret_key
    assert create_app(instance_path=str(tmp_path / "other")).secret_key != app.secret_key
    assert Path(app.instance_path, "secret_key").stat().st_mode & 0o077 == 0


def test_the_secret_key_may_come_from_the_environment(tmp_path, monkeypatch):
    monkeypatch.setenv("BLOG_SECRET_KEY", "only-for-this-test")
    assert create_app(instance_path=str(tmp_path)).secret_key == "only-for-this-test"
