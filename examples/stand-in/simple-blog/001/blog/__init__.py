"""A small blog. Start it with `flask --app blog run`."""

import importlib
import os
import pkgutil
import secrets
from pathlib import Path

from flask import Flask, render_template

from . import views


def create_app(instance_path=None):
    app = Flask(__name__, instance_path=instance_path)
    instance = Path(app.instance_path)
    instance.mkdir(parents=True, exist_ok=True)
    app.secret_key = os.environ.get("BLOG_SECRET_KEY") or stored_secret(instance / "secret_key")

    for module in pkgutil.iter_modules(views.__path__, f"{views.__name__}."):
        app.register_blueprint(importlib.import_module(module.name).bp)

    @app.errorhandler(404)
    def not_found(error):
        return render_template("404.html"), 404

    return app


def stored_secret(path):
    """Return the key in `path`, making a random one on first use."""
    path.touch(mode=0o600)
    if not path.read_text():
        path.write_text(secrets.token_hex(32))
    return path.read_text()
