# envbridge train --algo mappo --config examples/half_cheetah.yaml --launch "envbridge sim gym:HalfCheetah-v5 --copies 16"
steps: 500_000
learning_rate: 0.002
anneal: true
batch_size: 512
epochs: 6
gamma: 0.98
gae_lambda: 0.92
entropy: 0
