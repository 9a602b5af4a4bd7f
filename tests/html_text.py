"""Read the text of a report's elements."""

import re
from html import unescape


def get_element(path, name, tag):
    return re.search(rf'<{tag} id="{name}".*?</{tag}>', path.read_text("utf-8"), re.S)[0]


def extract_text(html):
    return " ".join(unescape(re.sub(r"<[^>]*>", "", html)).split())


def extract_cells(html):
    rows = re.findall(r"<tr.*?</tr>", html.partition("<tbody>")[2], re.S)
    return [[extract_text(cell) for cell in re.findall(r"<t[dh].*?</t[dh]>", row)] for row in rows]
