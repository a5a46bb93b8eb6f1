"""The seam between Linux and macOS: every call that differs has a twin in each module."""

import sys

if sys.platform == "darwin":
    from crewd.system import macos as _this
else:
    from crewd.system import linux as _this

adopt_orphans = _this.adopt_orphans
create_whole = _this.create_whole
descendants = _this.descendants
exchange = _this.exchange
is_alive = _this.is_alive
lock_holder = _this.lock_holder
mount_points = _this.mount_points
paths_in_use = _this.paths_in_use
peer_pid = _this.peer_pid
peer_uid = _this.peer_uid
process_name = _this.process_name
shrink_heap = _this.shrink_heap
socket_address = _this.socket_address
