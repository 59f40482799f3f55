"""Signing in, and keys that change while Studio runs."""

import pytest

from support.studio import TOKEN, key_settings

HTML = {"accept": "text/html"}


@pytest.fixture
def visitor(client):
    del client.headers["authorization"]
    client.follow_redirects = False
    return client


def sign_in(visitor, key, query=""):
    return visitor.post(f"{visitor.site}/sign-in{query}", data={"token": key}, headers=HTML)


@pytest.mark.parametrize("by_session", [True, False])
def test_a_key_is_added_narrowed_and_removed_without_a_restart(visitor, project, by_session):
    def allowed():
        return [visitor.get("/evals").status_code, visitor.delete("/evals/none").status_code]

    project.write("pyproject.toml", key_settings(ann="read write"))
    if by_session:
        sign_in(visitor, "ann")
    else:
        visitor.headers["authorization"] = "Bearer ann"
    assert allowed() == [200, 404]
    project.write("pyproject.toml", key_settings(ann="read"))
    assert allowed() == [200, 403]
    project.write("pyproject.toml", key_settings(ann="read") + "[half")
    assert allowed() == [503, 503]
    project.write("pyproject.toml", key_settings(bob="read"))
    assert allowed() == [401, 401]


def test_signing_out_ends_the_session(visitor):
    sign_in(visitor, TOKEN)
    assert visitor.get("/evals").status_code == 200
    visitor.post(f"{visitor.site}/sign-out")
    assert visitor.get("/evals").status_code == 401


@pytest.mark.parametrize(
    ("asked", "reached"),
    [("/runs%3Fpage%3D2", "/runs?page=2"), ("//other.example", "/other.example"), ("/%5Cother", "/%5Cother")],
)
def test_signing_in_leads_back_to_a_page_of_this_server(visitor, asked, reached):
    assert sign_in(visitor, f" {TOKEN}\n", f"?next={asked}").headers["location"] == reached


def test_a_wrong_key_gets_the_field_again_and_is_not_shown(visitor):
    for page in (sign_in(visitor, "mistyped"), visitor.get(f"{visitor.site}/runs?token=mistyped", headers=HTML)):
        assert page.status_code == 401 and 'name="token"' in page.text and "mistyped" not in page.text
