from datetime import datetime
from pathlib import Path

import pytest
from blog import create_app
from blog.models import Article, db
from sqlalchemy.exc import IntegrityError


def test_an_article_survives_a_restart(app, add_article):
    article_id = add_article("Hello", "First post")
    with create_app(instance_path=app.instance_path).app_context():
        article = db.session.get(Article, article_id)
        assert (article.title, article.body) == ("Hello", "First post")
        assert isinstance(article.created_at, datetime)


def test_the_database_is_in_the_instance_folder(app):
    assert Path(app.instance_path, "blog.sqlite").is_file()


def test_the_table_name():
    assert Article.__table__.name == "articles"


@pytest.mark.parametrize("field", ["title", "body"])
def test_a_required_field_cannot_be_null(add_article, field):
    with pytest.raises(IntegrityError):
        add_article(**{field: None})
