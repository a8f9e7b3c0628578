// Each bundler's build has a folder of its own.
module.exports = { distDir: `.next/${process.env.BUNDLER}`, experimental: { serverSourceMaps: true } };
