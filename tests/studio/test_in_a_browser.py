import pytest

from support.browser import chromium_page
from support.studio import TOKEN


@pytest.mark.browser
def test_create_run_find_a_failure_fix_it_and_compare(api):
    with chromium_page() as page:
        errors = []
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(f"{api.site}/?token={TOKEN}")
        page.get_by_role("link", name="New eval").first.click()
        page.get_by_label("Name", exact=True).fill("Capitals")
        page.get_by_label("Target").fill("agent:geo")
        page.get_by_role("button", name="Add an example").click()
        for row, (country, city) in enumerate([("France", "Paris"), ("Australia", "Sydney")]):
            page.locator("[data-key=input]").nth(row).fill(country)
            page.locator("[data-key=reference]").nth(row).fill(city)
        page.get_by_role("button", name="Save and run").click()
        page.get_by_text("1 of 2 records failed").first.wait_for()
        assert "Canberra" in page.inner_text("main") and "Sydney" in page.inner_text("main")

        page.get_by_role("link", name="Edit the eval").click()
        page.locator("[data-key=reference]").nth(1).fill("Canberra")
        page.get_by_role("button", name="Save and run").click()
        page.get_by_text("2 of 2 records").first.wait_for()
        page.get_by_role("link", name="Compare with the run before").click()
        page.wait_for_url("**/compare?*")
        assert "50.0%" in page.inner_text("main") and "100%" in page.inner_text("main")

        page.goto(f"{api.site}/edit/capitals")
        page.get_by_role("button", name="Edit the source").click()
        source = page.get_by_label("Source")
        source.fill(source.input_value().replace("Canberra", "Perth"))
        page.get_by_role("button", name="Save and run").click()
        page.get_by_text("Perth").first.wait_for()
        assert errors == []
