"""GET /articles"""

from flask import Blueprint, redirect, render_template, url_for

from ..models import Article, db

bp = Blueprint("article_list", __name__)


@bp.get("/")
def home():
    return redirect(url_for(".index"))


@bp.get("/articles")
def index():
    newest_first = db.select(Article).order_by(Article.created_at.desc(), Article.id.desc())
    return render_template("article_list.html", articles=db.session.scalars(newest_first).all())
