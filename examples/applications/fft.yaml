# A 3D FFT on pencils. Try slabs: --set workload.fft.grid=[1,32]
machine: angara-desmos
workload:
  fft: {points: [512, 512, 512], grid: [8, 4]}
