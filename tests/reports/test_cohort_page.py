import re

from reservoir_ebm.reports.cohort import render_cohort

ROW = {
    "recording": "a-1/<b>_c.csv",
    "status": "done",
    "length_s": 9.0,
    "kept_s": 2.0,
    "failure": "",
}


def headings(page):
    return re.findall(r"<th>([^<]+)", page)


def test_a_name_breaks_only_between_its_parts_and_stays_text():
    page = render_cohort([ROW])
    assert "<span>a-1/</span><span>&lt;b&gt;_<wbr>c.csv</span>" in page
    assert headings(page) == ["length (s)", "kept (s)"]


def test_a_name_links_to_its_report():
    page = render_cohort([ROW | {"report": '../reports/a #1".csv.html'}])
    assert '<a href="../reports/a%20%231%22.csv.html"><span>a-1/' in page
    assert headings(page) == ["length (s)", "kept (s)"]
    assert "<a " not in render_cohort([ROW])
