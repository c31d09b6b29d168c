# Builds the site and publishes it on GitHub Pages, so that the weights never enter git.
# Once, in the repository's settings: Pages, Source, "GitHub Actions".
name: Publish the site

on:
  push:
    branches: [main, master]
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: pages
  cancel-in-progress: false

jobs:
  build:
    runs-on: ubuntu-24.04
    timeout-minutes: 180
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
        with:
          python-version: "@{python}"
      - name: Restore the checkpoint and the stages of earlier builds
        uses: actions/cache@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
        with:
          path: |
            ~/.cache/huggingface/hub
            ~/.cache/steerscope
          key: steerscope-${{ github.sha }}
          restore-keys: steerscope-
      - name: Install Steerscope
        run: |
          pip install torch==@{torch} --index-url https://download.pytorch.org/whl/cpu
          pip install --requirement .github/requirements.txt
      - name: Build
        run: steerscope site
        env:
          HF_TOKEN: ${{ secrets.HF_TOKEN }} # only for a private or gated model
      - uses: actions/upload-pages-artifact@fc324d3547104276b827a68afc52ff2a11cc49c9 # v5.0.0
        with:
          path: dist

  deploy:
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    permissions:
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.deploy.outputs.page_url }}
    steps:
      - id: deploy
        uses: actions/deploy-pages@cd2ce8fcbc39b97be8ca5fce6e763baed58fa128 # v5.0.0
