# Lab 6: your own broadcast on a LogP machine.
machine:
  loggp: {L: 6us, o: 2us, g: 4us}
workload:
  trace: {path: 6-logp.hop}
ranks: 8
