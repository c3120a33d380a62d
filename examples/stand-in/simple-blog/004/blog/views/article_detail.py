"""GET /articles/<id>"""

from flask import Blueprint, abort, render_template

from ..models import Article, db

LARGEST_ID = 2**63 - 1  # SQLite cannot be asked about a larger integer.

bp = Blueprint("article_detail", __name__)


@bp.get("/articles/<int:article_id>")
def show(article_id):
    if article_id > LARGEST_ID:
        abort(404)
    return render_template("article_detail.html", article=db.get_or_404(Article, article_id))
