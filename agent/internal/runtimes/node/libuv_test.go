package node

import "testing"

func TestNameWork(t *testing.T) {
	for symbol, want := range map[string]string{
		"_ZTVN4node6crypto13DeriveBitsJobINS0_12PBKDF2TraitsEEE":                          "pbkdf2",
		"_ZN4node6crypto13DeriveBitsJobINS0_12ScryptTraitsEE16DoThreadPoolWorkEv":         "scrypt",
		"_ZN4node6crypto12PBKDF2Traits10DeriveBitsEPNS_11EnvironmentE":                    "pbkdf2",
		"_ZTVN4node6crypto9KeyGenJobINS0_16KeyPairGenTraitsINS0_15RsaKeyGenTraitsEEEEE":   "keypairgen",
		"_ZTVN4node12_GLOBAL__N_110ZlibStreamE":                                           "zlib",
		"_ZTVN4node12_GLOBAL__N_123BrotliCompressionStreamINS0_20BrotliEncoderContextEEE": "brotli",
		"_ZTVN4node12_GLOBAL__N_117CompressionStreamINS0_19ZstdCompressContextEEE":        "zstd",
		"_ZTVN4node2fs11ReadFileJobE":                                                     "readfile",
		"_ZTVN4node6sqlite9BackupJobE":                                                    "backup",
		"_ZZN4node14ThreadPoolWork12ScheduleWorkEvENUlP9uv_work_sE_4_FUNES2_":             "",
		"hold_thread": "",
	} {
		if got, _ := Runtime.NameWork("/usr/bin/node", symbol); got != want {
			t.Errorf("%s is %q, want %q", symbol, got, want)
		}
	}
}
