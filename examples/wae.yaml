# snakemake results/tables/wae.csv --configfile examples/wae.yaml

plugins: [examples/wae.py]
models:
  wae:
    label: WAE, ResNet
    settings: {latent_power: 2, regulariser: wae, weight: 100, network: resnet}
  pareto_resnet:
    label: ParetoVAE, ResNet
    settings: {latent_power: 1, data_power: 1, regulariser: bound, network: resnet}
tables:
  wae: {datasets: [mnist], models: [pareto, pareto_resnet, wae], metrics: [psnr, ssim, max_error]}
