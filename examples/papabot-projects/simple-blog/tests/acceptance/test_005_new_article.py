import re

import pytest


def submit(client, **fields):
    """Fetch the form and post it with its CSRF token, as a browser would."""
    form = client.get("/articles/new")
    assert form.status_code == 200
    token = re.search(r'name="csrf_token"[^>]* value="([^"]+)"', form.text)[1]
    return client.post("/articles/new", data={"csrf_token": token, **fields})


def nothing_is_stored(client):
    return "No articles yet" in client.get("/articles").text


def test_the_list_links_to_the_form(client):
    assert 'href="/articles/new"' in client.get("/articles").text


@pytest.mark.parametrize("title", ["Hello", "x" * 200], ids=["short", "longest"])
def test_a_valid_article_is_stored_and_shown(client, title):
    response = submit(client, title=title, body="First post")
    assert response.location == "/articles/1"
    assert "First post" in client.get("/articles/1").text
    assert title in client.get("/articles").text


@pytest.mark.parametrize(
    ("title", "body", "error"),
    [
        ("", "Keep me", "Title is required"),
        ("   ", "Keep me", "Title is required"),
        ("x" * 201, "Keep me", "Title must be at most 200 characters"),
        ("Keep me", " \n", "Body is required"),
    ],
    ids=["no title", "blank title", "long title", "blank body"],
)
def test_an_invalid_article_comes_back_with_the_error(client, title, body, error):
    response = submit(client, title=title, body=body)
    assert response.status_code == 400
    assert error in response.text
    assert "Keep me" in response.text
    assert nothing_is_stored(client)


def test_a_post_without_the_csrf_token_is_refused(client):
    response = client.post("/articles/new", data={"title": "Hello", "body": "First post"})
    assert response.status_code == 400
    assert nothing_is_stored(client)
