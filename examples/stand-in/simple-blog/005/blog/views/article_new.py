"""GET and POST /articles/new"""

from flask import Blueprint, redirect, render_template, url_for
from flask_wtf import FlaskForm
from wtforms import StringField, TextAreaField
from wtforms.validators import DataRequired, Length

from ..models import TITLE_LENGTH, Article, db

bp = Blueprint("article_new", __name__)


class ArticleForm(FlaskForm):
    """FlaskForm adds the CSRF token and checks it."""

    title = StringField(
        "Title",
        [
            DataRequired("Title is required."),
            Length(max=TITLE_LENGTH, message="Title must be at most %(max)d characters."),
        ],
    )
    body = TextAreaField("Body", [DataRequired("Body is required.")], render_kw={"rows": 12})


@bp.route("/articles/new", methods=["GET", "POST"])
def new():
    form = ArticleForm()
    if not form.validate_on_submit():
        return render_template("article_new.html", form=form), 400 if form.errors else 200
    article = Article(title=form.title.data.strip(), body=form.body.data)
    db.session.add(article)
    db.session.commit()
    return redirect(url_for("article_detail.show", article_id=article.id), 303)
