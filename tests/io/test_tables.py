import csv

from mmagri.io.tables import format_table

HEADER, ROWS = ['Class', 'AP'], [['=1+1', '-0.5'], ['<b>a|b_%', '10.25']]


def test_cells_are_escaped_in_every_format():
    assert list(csv.reader(format_table(HEADER, ROWS, 'csv').splitlines()))[1] == ["'=1+1", '-0.5']
    assert format_table(HEADER, ROWS, 'markdown').splitlines()[3] == r'| \<b\>a\|b\_% | 10.25 |'
    assert r'\textless{}b\textgreater{}a\textbar{}b\_\% & 10.25 \\' in format_table(HEADER, ROWS, 'latex')


def test_numbers_are_right_aligned():
    assert format_table(HEADER, ROWS).splitlines() == ['Class        AP', '=1+1       -0.5', '<b>a|b_%  10.25']
