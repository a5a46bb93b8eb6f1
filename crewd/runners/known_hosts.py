"""The hosts that every fenced hook may reach, on ports 443 and 80.

None is there to take uploads: forge APIs, gists, paste sites and registries' upload hosts are left out on purpose.
"""

REGISTRIES = (
    *("registry.npmjs.org", "registry.npmjs.com", "registry.yarnpkg.com", "repo.yarnpkg.com", "jsr.io", "npm.jsr.io"),
    *("deno.land", "pypi.org", "pypi.python.org", "files.pythonhosted.org", "download.pytorch.org"),
    *("download-r2.pytorch.org", "pypi.nvidia.com", "conda.anaconda.org", "repo.anaconda.com"),
    *("index.crates.io", "static.crates.io", "proxy.golang.org", "sum.golang.org"),
    *("rubygems.org", "index.rubygems.org", "packagist.org", "repo.packagist.org"),
    *("repo.maven.apache.org", "repo1.maven.org", "plugins.gradle.org", "plugins-artifacts.gradle.org"),
    *("maven.google.com", "api.nuget.org", "repo.hex.pm", "builds.hex.pm", "pub.dev", "cdn.cocoapods.org", "buf.build"),
)
DOWNLOADS = (
    # Git dependencies, and the prebuilt binaries of native modules.
    *("github.com", "codeload.github.com", "raw.githubusercontent.com", "objects.githubusercontent.com"),
    *("release-assets.githubusercontent.com", "github-releases.githubusercontent.com"),
    # Toolchains and their headers.
    *("nodejs.org", "www.electronjs.org", "artifacts.electronjs.org", "static.rust-lang.org", "go.dev"),
    *("dl.google.com", "releases.astral.sh", "services.gradle.org"),
    # Browsers and engines. Puppeteer's Chrome, and Go's larger modules, are in Google's storage.
    *("cdn.playwright.dev", "playwright.download.prss.microsoft.com", "playwright.azureedge.net"),
    *("download.cypress.io", "cdn.cypress.io", "googlechromelabs.github.io", "storage.googleapis.com"),
    *("binaries.prisma.sh", "downloads.sentry-cdn.com", "fastdl.mongodb.org", "cdn.sheetjs.com"),
)
