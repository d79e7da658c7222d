"""Where the demo is."""

from evalstore.interface.results import Result, result


@result
class Demo(Result):
    answer: str
    report: str
    site: str
    store: str
    digits_report: str
    # The command that opens it all in the app.
    serve: str
