"""Small front pages. An item is its x and y in points from the top left corner, and its text."""

import re

US_GRANT = [
    (78, 85, "(12) United States Patent"),
    (325, 85, "(10) Patent No.: US 7,654,321 B2"),
    (325, 100, "(45) Date of Patent: Feb. 2, 2010"),
    (78, 130, "(54) GEAR PUMP"),
    (78, 150, "(73) Assignee: Acme Pumps, Inc., Denver, CO (US)"),
    (78, 170, "(*) Notice: Subject to any disclaimer"),
    (78, 190, "(21) Appl. No.: 11/222,333"),
    (78, 210, "(22) Filed: Mar. 5, 2007"),
    (78, 230, "(65) Prior Publication Data"),
    (100, 242, "US 2008/0111222 A1 Sep. 11, 2008"),
    (78, 262, "(30) Foreign Application Priority Data"),
    (100, 274, "Apr. 7, 2006 (JP) 2006-106000"),
    (78, 294, "(51) Int. Cl."),
    (100, 306, "F04C 2/18 (2006.01)"),
    (78, 326, "(52) U.S. Cl. 418/206.1"),
    (78, 346, "(56) References Cited"),
    (312, 130, "4,111,222 A 9/1978 Smith"),
    (312, 170, "(57) ABSTRACT"),
]
US_DESIGN = [
    (78, 85, "(12) United States Design Patent"),
    (325, 85, "(10) Patent No.: US D654,321 S"),
    (325, 100, "(45) Date of Patent: Feb. 21, 2012"),
    (78, 130, "(54) TEAPOT"),
    (78, 150, "(21) Appl. No.: 29/222,333"),
    (78, 170, "(22) Filed: Mar. 5, 2010"),
    (78, 190, "(51) LOC (10) Cl. 07-01"),
    (78, 210, "(52) U.S. Cl."),
    (100, 222, "USPC D7/312"),
    (312, 130, "(57) CLAIM"),
    (380, 150, "DESCRIPTION"),
    (312, 165, "FIG. 1 is a front view of a teapot"),
    (312, 177, "showing my new design; and,"),
    (312, 189, "FIG. 2 is a left side view thereof."),
]
EP_GRANT = [
    (365, 90, "(11) EP 1 234 567 B1"),
    (72, 140, "(45) Date of publication and mention"),
    (95, 152, "07.03.2007 Bulletin 2007/10"),
    (72, 180, "(22) Date of filing: 20.02.2002"),
    (312, 140, "(51) Int Cl.:"),
    (335, 152, "F04C 2/18 (2006.01)"),
    (72, 220, "(54) Gear pump"),
    (95, 236, "Zahnradpumpe"),
    (95, 252, "Pompe a engrenages"),
    (72, 290, "(30) Priority: 23.02.2001 US 790000"),
    (72, 320, "(43) Date of publication of application:"),
    (95, 332, "28.08.2002 Bulletin 2002/35"),
    (72, 360, "(73) Proprietor: Acme GmbH"),
    (95, 372, "80336 Munich (DE)"),
]


def replace_text(items, old, new):
    assert any(old in text for _, _, text in items)
    return [(x, y, text.replace(old, new)) for x, y, text in items]


def encode_text_pdf(*pages):
    """A PDF without a cross-reference table, which PDFium rebuilds."""
    kids = " ".join(f"{3 + 2 * index} 0 R" for index in range(len(pages)))
    objects = ["<</Type/Catalog/Pages 2 0 R>>", f"<</Type/Pages/Count {len(pages)}/Kids[{kids}]>>"]
    for items in pages:
        escaped = ((x, y, re.sub(r"([()])", r"\\\1", text)) for x, y, text in items)
        stream = "\n".join(f"BT /F 9 Tf {x} {792 - y} Td ({text}) Tj ET" for x, y, text in escaped)
        objects.append(
            f"<</Type/Page/Parent 2 0 R/MediaBox[0 0 612 792]/Contents {len(objects) + 2} 0 R"
            "/Resources<</Font<</F<</Type/Font/Subtype/Type1/BaseFont/Times-Roman>>>>>>>>"
        )
        objects.append(f"<</Length {len(stream)}>>\nstream\n{stream}\nendstream")
    body = "".join(f"{number} 0 obj\n{text}\nendobj\n" for number, text in enumerate(objects, 1))
    return f"%PDF-1.4\n{body}trailer\n<</Root 1 0 R>>\n%%EOF".encode()
