# For .github/workflows/. The self-hosted runner has the label stm32, a board, and on its PATH stlink-witness, CMake and
# arm-none-eabi-gcc. A pull request from a fork would run a stranger's code on that machine, so only pushes start this.
name: Tests on the board

on:
  push:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  board:
    runs-on: [self-hosted, stm32]
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - name: Build
        run: |
          cmake -B build
          cmake --build build
      - name: Run each test program
        shell: bash
        run: |
          status=0
          for program in build/test_*; do
            name=$(basename "$program")
            stlink-witness run --junit "results/$name.xml" --dump "results/$name.core" "$program" || status=1
          done
          exit "$status"
      - name: Keep the reports, and for a crash its dump and ELF
        if: always()
        uses: actions/upload-artifact@v4
        with:
          name: board-tests
          path: |
            results
            build/test_*
