from datetime import datetime

import pytest


def test_shows_the_one_article(client, add_article):
    add_article("Another post")
    article_id = add_article("Hello", "First post", created_at=datetime(2026, 2, 17))
    response = client.get(f"/articles/{article_id}")
    assert response.status_code == 200
    for text in ("Hello", "First post", "2026-02-17", 'href="/articles"'):
        assert text in response.text
    assert "Another post" not in response.text


def test_title_and_body_are_escaped(client, add_article):
    article_id = add_article("The <b> tag", "The <i> tag")
    html = client.get(f"/articles/{article_id}").text
    assert "The &lt;b&gt; tag" in html
    assert "The &lt;i&gt; tag" in html


@pytest.mark.parametrize("article_id", ["999", "abc", "9" * 30])
def test_an_unknown_id_is_a_404(client, article_id):
    assert client.get(f"/articles/{article_id}").status_code == 404
