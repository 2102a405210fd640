import cupynumeric as cn
from legate.core import TaskTarget, get_machine

links = cn.full((8000, 8000), 1 / 8000)
for _ in range(8):
    with get_machine().only(TaskTarget.CPU):
        links = links @ links
print(links.sum())
