# Tasks from a file, some of which can use a GPU.
machine: angara-desmos
ranks: 4
workload:
  tasks: {path: render.tasks}
