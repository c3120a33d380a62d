import pytest
from blog import create_app


@pytest.fixture
def app(tmp_path, monkeypatch):
    monkeypatch.delenv("BLOG_SECRET_KEY", raising=False)
    return create_app(instance_path=str(tmp_path / "instance"))


@pytest.fixture
def client(app):
    return app.test_client()


@pytest.fixture
def add_article(app):
    """Store an article and return its id."""
    from blog.models import Article, db  # Not there until task 002 has landed.

    def add(title="A title", body="A body", **fields):
        with app.app_context():
            article = Article(title=title, body=body, **fields)
            db.session.add(article)
            db.session.commit()
            return article.id

    return add
