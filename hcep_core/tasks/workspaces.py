"""Opening, listing, renaming, moving and deleting workspaces."""

from hcep_core.store.manifest import is_copy_of_demo as is_copy_of_demo
from hcep_core.store.manifest import list_workspaces as list_workspaces
from hcep_core.store.manifest import suggest_name as suggest_name
from hcep_core.store.manifest import workspace_names as workspace_names
from hcep_core.store.transfer import delete_workspace as delete_workspace
from hcep_core.store.transfer import export_workspace as export_workspace
from hcep_core.store.transfer import import_workspace as import_workspace
from hcep_core.store.transfer import rename_workspace as rename_workspace
from hcep_core.store.workspace import read_workspace as read_workspace
from hcep_core.store.workspace import salvage_workspace as salvage_workspace
