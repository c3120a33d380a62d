from datetime import datetime


def test_an_empty_blog_says_so(client):
    response = client.get("/articles")
    assert response.status_code == 200
    assert "No articles yet" in response.text


def test_articles_are_listed_newest_first(client, add_article):
    for day in (2, 3, 1):
        add_article(f"Post {day}", created_at=datetime(2026, 2, day))
    html = client.get("/articles").text
    assert html.index("Post 3") < html.index("Post 2") < html.index("Post 1")
    assert "2026-02-03" in html
    assert "No articles yet" not in html


def test_a_title_is_escaped_and_links_to_its_article(client, add_article):
    article_id = add_article("The <b> tag")
    html = client.get("/articles").text
    assert "The &lt;b&gt; tag" in html
    assert f'href="/articles/{article_id}"' in html


def test_the_home_page_leads_to_the_list(client):
    assert client.get("/").location == "/articles"
