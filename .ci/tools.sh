# shellcheck shell=bash
# Installs what the slower suites run, unless it is there already.

packages=(chromium hugo jekyll libimage-exiftool-perl libpq-dev nginx-light openssl postgresql ruby-jekyll-redirect-from shellcheck systemd)
if ! dpkg-query --show --showformat '${db:Status-Status}\n' "${packages[@]}" 2>&1 | awk '$0 != "installed" { exit 1 }'; then
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${packages[@]}"
fi

# The tests are TypeScript, which Node runs by itself since 22.18.
if ! node -e 'process.exit(process.features.typescript ? 0 : 1)' 2>/dev/null; then
    node_home="${XDG_CACHE_HOME:-$HOME/.cache}/mandate-ci/node"
    [ -x "$node_home/bin/node" ] || micromamba create --yes --quiet --prefix "$node_home" --channel conda-forge 'nodejs>=22.18'
    export PATH="$node_home/bin:$PATH"
fi

generators_home="${XDG_CACHE_HOME:-$HOME/.cache}/mandate-ci/generators"
[ -x "$generators_home/bin/hugo" ] ||
    micromamba create --yes --quiet --prefix "$generators_home" --channel conda-forge hugo=0.162 mkdocs=1.6 mkdocs-material pip
"$generators_home/bin/pip" install --quiet mkdocs-redirects==1.2.2

npm ci --prefix tests/outside --no-audit --no-fund
npm ci --prefix tests/outside/generators --no-audit --no-fund
python3 -m venv tests/outside/.venv
tests/outside/.venv/bin/pip install --quiet --requirement tests/outside/requirements.txt
