import xml.etree.ElementTree as ET

from mmagri.reports.document import ReportDocument

MARKUP = '"><b>{x} & y'


def test_every_block_escapes_its_text(tmp_path):
    (tmp_path / 'a.png').write_bytes(b'png')
    document = ReportDocument(MARKUP, tmp_path)
    document.add_heading(MARKUP)
    document.add_paragraph(MARKUP)
    document.add_warning(MARKUP)
    document.add_table([MARKUP, 'Count'], [[MARKUP, 3]])
    document.add_image(tmp_path / 'a.png', MARKUP)

    html = document.save_html().read_text('utf-8')
    body = ET.fromstring(
        html[html.index('<body>') :].replace('<figcaption>', '</img><figcaption>').replace('</html>', '')
    )
    tags = [element.tag for element in body.iter() if element.text == MARKUP]
    assert tags == ['h1', 'h2', 'p', 'p', 'th', 'td', 'figcaption']
    assert body.find('figure/img').attrib == {'src': 'data:image/png;base64,cG5n', 'alt': MARKUP}
    assert [element.text for element in body.findall('.//*[@class="number"]')] == ['Count', '3']
    assert '<b>' not in html + document.to_markdown()
