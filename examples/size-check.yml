# A workflow for .github/workflows/ that fails a pull request whose program grows, and says where.
# Set the repository's variable RLOPT_REPOSITORY to the git URL of rlopt.
name: size
on: pull_request

permissions:
  contents: read
  pull-requests: write

env:
  PROGRAM: app
  CC: clang-18
  CXX: clang++-18
  CFLAGS: -Oz -g -flto
  CXXFLAGS: -Oz -g -flto
  LDFLAGS: -fuse-ld=lld -Wl,--gc-sections,--icf=all

jobs:
  size:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 2

      - uses: actions/cache@v4
        with:
          key: rlopt-1
          path: |
            ~/.cargo/bin/rlopt
            ~/.cache/rlopt

      - name: Install clang and rlopt
        env:
          RLOPT_REPOSITORY: ${{ vars.RLOPT_REPOSITORY }}
        run: |
          sudo apt-get update
          sudo apt-get install -y clang-18 lld-18 llvm-18-dev ninja-build
          command -v rlopt || cargo install --locked --git "$RLOPT_REPOSITORY" rlopt-cli

      # HEAD merges the pull request into its base, which is therefore the first parent. The two
      # folders have names of one length, because paths in __FILE__ are part of the image.
      - name: Build the base and the pull request
        run: |
          git worktree add ../old HEAD^1
          git worktree add ../new HEAD
          for side in old new; do
            cmake -S "../$side" -B "../$side/build" -G Ninja
            cmake --build "../$side/build" --target "$PROGRAM"
          done

      - name: Check the size
        shell: bash
        run: |
          cd ..
          rlopt check "new/build/$PROGRAM" --max 256K --against "old/build/$PROGRAM" --tolerance 0.5% |
            tee "$RUNNER_TEMP/size.md" >>"$GITHUB_STEP_SUMMARY"

      # A pull request from a fork may not comment, and has only the job's summary.
      - name: Comment on the pull request
        if: ${{ !cancelled() && !github.event.pull_request.head.repo.fork }}
        env:
          GH_TOKEN: ${{ github.token }}
          NUMBER: ${{ github.event.pull_request.number }}
        run: |
          test -s "$RUNNER_TEMP/size.md" || exit 0
          gh pr comment "$NUMBER" --body-file "$RUNNER_TEMP/size.md" --edit-last --create-if-none
