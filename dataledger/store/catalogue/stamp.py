"""What a generation of the catalogue was made from."""

from msgspec import Struct

from dataledger.scaling.forms import FORMS
from dataledger.scaling.laws import PUBLISHED
from dataledger.storage import files
from dataledger.store import runs, sql_files
from dataledger.store.root import Store
from dataledger.version import __version__


class Stamp(Struct, frozen=True):
    """`schema` hashes the definitions, and `head` the journal's record `number`."""

    schema: str
    root: str
    live: dict[str, list[int]]
    number: int
    head: str | None


def definitions_sha256() -> str:
    laws = [[law.name, law.constants] for law in PUBLISHED.values()]
    forms = [form.sql for form in FORMS.values()]
    definitions = [__version__, sql_files.texts("schema"), sql_files.texts("internal"), laws, forms]
    return files.sha256(files.canonical(definitions))


def stamp_now(store: Store) -> Stamp:
    number = store.journal.last_number()
    return Stamp(
        schema=definitions_sha256(),
        root=str(store.root),
        live=runs.live_logs(store),
        number=number,
        head=store.journal.read(number).sha256 if number else None,
    )
