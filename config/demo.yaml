# The same rules on generated data, in about a minute: make demo

recipe: demo
results: results/demo
use: [graph, corpus, shapes]

settings:
  seeds: [0, 1]

tables:
  denoising:
    datasets: [shapes]

datasets:
  graph:
    label: Power-law graph
    claims: [best_swd, best_tail_swd, tail_test]
    kind: graph
    settings: {steps: 300, batch_size: 256, snapshots: 10}
    files:
      edges: {name: edges.txt, generator: power_law_graph, size: 8000, seed: 0}
  corpus:
    label: Zipf corpus
    claims: [best_head, best_tail, alone_passes]
    kind: text
    settings: {hidden: [32], latent: 8, steps: 200, batch_size: 256, learning_rate: 0.01}
    evaluate: {words: 150, pca_sizes: [8], test_documents: 200}
    files:
      train: {name: train.txt, generator: zipf_corpus, size: 2000, seed: 0}
      validation: {name: validation.txt, generator: zipf_corpus, size: 200, seed: 1}
      test: {name: test.txt, generator: zipf_corpus, size: 300, seed: 2}
  shapes:
    label: Drawn shapes
    claims: [best_denoiser, alone_works]
    kind: images
    prepare: {format: idx, size: 32}
    settings: {hidden: [8, 16, 32], steps: 250, batch_size: 16}
    files:
      train: {name: train.idx, generator: drawn_shapes, size: 2000, seed: 0}
      test: {name: test.idx, generator: drawn_shapes, size: 200, seed: 1}
