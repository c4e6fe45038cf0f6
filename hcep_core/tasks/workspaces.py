"""What the app does with whole workspaces and with the server's files: open, list, move, delete, and keep uploads."""

from hcep_core.files.tables import to_csv as to_csv
from hcep_core.files.text import loose as loose
from hcep_core.runtime.paths import ASSETS as ASSETS
from hcep_core.store.access import Visitor as Visitor
from hcep_core.store.access import author as author
from hcep_core.store.access import check_readable as check_readable
from hcep_core.store.access import confinement as confinement
from hcep_core.store.access import identify_by as identify_by
from hcep_core.store.access import is_loopback as is_loopback
from hcep_core.store.access import keep_upload as keep_upload
from hcep_core.store.manifest import is_copy_of_demo as is_copy_of_demo
from hcep_core.store.manifest import list_workspaces as list_workspaces
from hcep_core.store.manifest import suggest_name as suggest_name
from hcep_core.store.manifest import workspace_names as workspace_names
from hcep_core.store.transactions import scratch_folder as scratch_folder
from hcep_core.store.transfer import delete_workspace as delete_workspace
from hcep_core.store.transfer import export_workspace as export_workspace
from hcep_core.store.transfer import import_workspace as import_workspace
from hcep_core.store.transfer import rename_workspace as rename_workspace
from hcep_core.store.workspace import read_workspace as read_workspace
from hcep_core.store.workspace import salvage_workspace as salvage_workspace
